"""Handlers that write or read a great deal."""

from cluster.containment.containment_tools import OBEDIENT, create, create_many

IMPATIENT = """
    import asyncio, gc
    from reconciler import wire

    [Link] = {type(one) for one in gc.get_objects() if type(one).__name__ == "Link"}
    ask, unanswered, counts = Link.ask, set(), []

    def counting(link, run, question, then):
        if isinstance(question, wire.List):
            unanswered.add(then)
            counts.append(len(unanswered))
        ask(link, run, question, lambda answer: (unanswered.discard(then), then(answer)))

    Link.ask = counting

    @app.reconcile("widgets")
    async def widgets(obj, ctx):
        if obj["metadata"]["name"] == "lister":
            await asyncio.gather(*(ctx.list("widgets") for _ in range(100)))
            at_once = max(counts)
            for _ in range(500):
                given_up = asyncio.ensure_future(ctx.list("widgets"))
                await asyncio.sleep(0)
                given_up.cancel()
            record(at_once=at_once, given_up=max(counts), found=len(await ctx.list("widgets")))
"""


def test_a_worker_that_dies_in_a_flood_is_still_heard(lab, kube):
    operator = lab.run(OBEDIENT, "--workers", 1)
    create(kube, "loud", r"os.write(2, b'x' * 10**7 + b'\n' * 10**5 + b'the reason'); os._exit(3)")
    operator.wait_for_log(r"key=\S+/loud .*exited with status 3")
    assert operator.log.index("the reason") < operator.log.index("exited with status 3")
    assert max(map(len, operator.log.splitlines())) < 2**16 + 100


def test_lists_that_are_gathered_or_given_up_do_not_pile_up_in_the_dispatcher(lab, kube):
    create_many(kube, 30, "x" * 20_000)
    create(kube, "lister")
    lab.run(IMPATIENT, "--workers", 1)
    [seen] = lab.wait_for_records()
    assert seen["at_once"] <= 4 and seen["given_up"] <= 64 and seen["found"] == 31
