"""Workers' messages share the loop's budget."""

import asyncio
import tempfile

import zmq

from reconciler import wire
from reconciler.dispatcher.pool.channel import MESSAGES_PER_STEP, Channel
from reconciler.dispatcher.turns import TURN_SECONDS, Turns

SENT = [wire.Done(number, "success") for number in range(10 * MESSAGES_PER_STEP)]


def test_a_flood_of_messages_is_read_over_many_turns_and_in_order():
    async def main(folder, socket):
        seen = []
        turns = Turns(lambda: len(seen) * TURN_SECONDS)  # Any step uses up a turn.
        channel = Channel(folder, turns, lambda _, messages: seen.extend(messages), lambda: None)
        try:
            channel.connect(1)
            socket.bind(wire.address_from(folder, 1))
            for message in SENT:
                socket.send(wire.encode((1, [message])))
            while len(seen) < len(SENT) / 2:
                before = len(seen)
                await asyncio.sleep(0)
                assert len(seen) - before <= MESSAGES_PER_STEP
            while len(seen) < len(SENT):
                await channel.drained()
            assert seen == SENT
        finally:
            channel.close()

    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # `tmp_path` is too long for a socket.
        zmq.Context() as context,
        context.socket(zmq.PUSH) as socket,
    ):
        asyncio.run(main(folder, socket))
