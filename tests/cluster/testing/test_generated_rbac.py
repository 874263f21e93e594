"""`run_operator(rbac=True)`."""

from support.objects import widget

from reconciler.testing import eventually

SOURCE = """
    @app.reconcile("widgets.example.com", owns=["configmaps"], ready="Ready")
    def widgets(obj, ctx):
        ctx.prune()
        ctx.get("secrets", "a")
"""


def test_a_missing_permission_shows_and_a_permit_mends_it(lab, kube):
    def ready():
        return kube.get("widgets", "a")["status"]["conditions"][0]

    kube.create(widget("a"))
    operator = lab.run(SOURCE, "--leader-elect", rbac=True)
    assert 'Grant "get" on "secrets"' in eventually(ready)["message"]
    assert operator.stop() == 0
    lab.run(SOURCE + '    app.permit("secrets", ["get"])', "--leader-elect", rbac=True)
    eventually(lambda: ready()["status"] == "True")
