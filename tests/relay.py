"""A TCP relay on loopback that behaves as a radio link does."""

import asyncio
import contextlib
import threading
import time

_CHUNK_BYTES, _HEADER_BYTES = 1400, 52


class Relay:
    """While `up` is false nothing crosses and nobody is told, as when a boat passes behind a headland."""

    def __init__(self, target, bits_per_s=1e9, round_trip_s=0.0):
        self.up = True
        self.bytes_from_target = 0
        self.extra_to_target_s = self.extra_from_target_s = 0.0
        self._writers = []
        self._target = target.rsplit(":", 1)
        self._bits_per_s, self._delay_s = bits_per_s, round_trip_s / 2
        self._free_s = {True: 0.0, False: 0.0}
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._join, "127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        async def end():
            self._server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self):
        """Ends every connection. New ones still work."""
        for writer in self._writers:
            self._loop.call_soon_threadsafe(writer.transport.abort)

    async def _join(self, near_reader, near_writer):
        with contextlib.closing(near_writer), contextlib.suppress(OSError, asyncio.CancelledError):
            await self._link_up()
            await asyncio.sleep(2 * self._delay_s)  # TCP's own handshake
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            self._writers += [near_writer, far_writer]
            with contextlib.closing(far_writer):
                await asyncio.gather(
                    self._carry(near_reader, far_writer, False), self._carry(far_reader, near_writer, True)
                )

    async def _link_up(self):
        while not self.up:
            await asyncio.sleep(0.02)

    async def _carry(self, reader, writer, from_target):
        flying = asyncio.Queue()

        async def deliver():
            while (item := await flying.get())[1]:
                await asyncio.sleep(item[0] - time.monotonic())
                await self._link_up()
                writer.write(item[1])
            await asyncio.sleep(item[0] - time.monotonic())
            await self._link_up()
            writer.close()

        delivering = asyncio.create_task(deliver())
        with contextlib.suppress(OSError):
            while chunk := await reader.read(_CHUNK_BYTES):
                await self._link_up()
                self.bytes_from_target += len(chunk) * from_target
                sent_s = max(self._free_s[from_target], time.monotonic())
                self._free_s[from_target] = sent_s = sent_s + (len(chunk) + _HEADER_BYTES) * 8 / self._bits_per_s
                await asyncio.sleep(sent_s - time.monotonic())
                extra_s = self.extra_from_target_s if from_target else self.extra_to_target_s
                flying.put_nowait((sent_s + self._delay_s + extra_s, chunk))
        flying.put_nowait((time.monotonic() + self._delay_s, b""))
        await delivering
