"""A whole frame through a real daemon, against the least that it could cost: one decode and one call of the network.

Also what gRPC and the client add to it, against a bare grpcio echo of the same bytes. All are taken in turns.
"""

import asyncio
import itertools
import queue
import statistics
import subprocess
import sys
import time
from collections import defaultdict

import cv2
import grpc
import numpy as np
from harness import p99

from masthead.client import Client
from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.cpu_graph import rewrite_for_cpu
from masthead.engines.onnx_runtime import OnnxRunner
from masthead.messages import Source, codec
from masthead.recordings import open_recording
from masthead.sim.workload import Workload
from masthead.v1 import perception_pb2 as pb
from tests.support import DATA, running_daemon

ROUNDS, ROUND_FRAMES = 12, 24
OPTIONS = [("grpc.max_receive_message_length", -1)]


async def serve_echo():
    async def echo(requests, context):
        async for data in requests:
            await context.write(data)

    handler = grpc.method_handlers_generic_handler("bare", {"Echo": grpc.stream_stream_rpc_method_handler(echo)})
    server = grpc.aio.server(handlers=[handler], options=OPTIONS)
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    await server.start()
    await asyncio.to_thread(sys.stdin.read)
    await server.stop(0)


def timed(work, *arguments):
    start_s = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start_s, result


def compare(title, takes, client, echo):
    bundle, seconds, track_counts = Bundle.open(BUNDLED), defaultdict(list), []
    network, (rig, first) = OnnxRunner(rewrite_for_cpu(bundle.graph(half=False))), next(takes)
    with client.feed(rig, Source.REPLAY) as feeder:
        feeder.send(first)
        for _ in range(ROUNDS):
            for next_rig, frame in (batch := list(itertools.islice(takes, ROUND_FRAMES))):
                if next_rig != rig:
                    feeder.set_rig(rig := next_rig)
                trip_s, reply = timed(feeder.send, frame)
                seconds["read"].append(timed(getattr, reply, "scene")[0])
                track_counts.append(len(reply.scene.tracks))
                assert not reply.faults and not reply.scene.failures
                seconds["added"].append(trip_s - reply.scene.stage_seconds["total"])
                for stage in ("total", "network"):
                    seconds[stage].append(reply.scene.stage_seconds[stage])
            for _, frame in batch:
                codec.encode_frame(frame, (request := pb.FeedRequest()).frame)
                seconds["decode"].append(timed(cv2.imdecode, np.frombuffer(frame.images[0].data, "u1"), 1)[0])
                seconds["bare"].append(timed(network.run, bundle.reference_input)[0])
                seconds["echo"].append(timed(echo, request.SerializeToString())[0])
    ms = {name: 1000 * statistics.median(values) for name, values in seconds.items()}
    whole, added = ms["total"] / (ms["decode"] + ms["bare"]), ms["added"] / ms["echo"]
    print(f"{title}, with {statistics.median(track_counts):.0f} tracks")
    print(f"  p50 {ms['total']:.1f} ms, and p99 {1000 * p99(seconds['total']) / ms['total']:.2f} times that")
    print(f"  decode {ms['decode']:.1f} ms, bare network {ms['bare']:.1f} ms ({ms['network']:.1f} inside): {whole:.2f}")
    print(f"  gRPC and the codec add {ms['added']:.2f} ms, an echo takes {ms['echo']:.2f} ms: {added:.2f}")
    print(f"  making Python objects of the scene takes {ms['read']:.2f} ms more")


def main():
    command, workloads, requests = [sys.executable, __file__, "--echo"], (Workload(10), Workload()), queue.SimpleQueue()
    stills = [(take.rig, take.frame) for take in open_recording(DATA / "waterscenes-raw").takes]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        grpc.insecure_channel(f"127.0.0.1:{int(server.stdout.readline())}", OPTIONS) as channel,
        running_daemon() as daemon,
        Client(daemon.address) as client,
    ):
        responses = channel.stream_stream("/bare/Echo")(iter(requests.get, None))

        def echo(data):
            requests.put(data)
            return next(responses)

        compare("Camera and radar, real", itertools.cycle(stills), client, echo)
        for workload in workloads:
            compare("Full frame, simulated", zip(itertools.repeat(workload.rig), workload.frames()), client, echo)
        requests.put(None)


if __name__ == "__main__":
    asyncio.run(serve_echo()) if "--echo" in sys.argv else main()
