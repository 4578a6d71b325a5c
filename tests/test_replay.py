import numpy as np

from tests.support import packets
from tests.support.network import shipped_models
from weirgate.detectors.features import FEATURE_NAMES
from weirgate.detectors.headers import read_headers
from weirgate.detectors.replay import Recording, Replay
from weirgate.training.traffic.connections import transfer
from weirgate.training.traffic.stage import Stage


def test_the_same_traffic_gives_the_same_features_live_and_replayed(build):
    network = build(enforce=False)
    bot, camera, broker = (network.add_host(name) for name in ("bot", "camera", "broker"))
    network.start_controller()
    began, steps, pins, sent = network.now, [], [], []
    monitor, send, step = network.controller.monitor, network.send, network.controller.monitor.step

    def record_packet(source, packet):
        reached = send(source, packet)
        sent.append(
            (network.now, packet.frame, source.port - 1, reached[0].port - 1 if len(reached) == 1 else -1)
        )
        return reached

    def record_step(ports, headers, now):
        pins.append(monitor.streams.table["pinned"][steps[-1][1].streams] if steps else [])
        steps.append((now, step(ports, headers, now)))
        return steps[-1][1]

    network.send, monitor.step = record_packet, record_step
    network.run(0.41)
    for host in (bot, camera, broker):
        network.announce(host)
    network.run(1)
    network.stream(camera, packets.video(camera, broker), 1_703, 3, burst=30)
    network.stream(camera, packets.pings(camera, broker), 47, 3)
    network.run(1.5)
    network.stream(bot, packets.flood("syn_flood", bot, broker), 3_001, 1.5)
    network.stream(broker, packets.answers("SA", broker, bot), 3_001, 1.5)
    network.run(1.5)

    times, frames, in_ports, out_ports = zip(*sent, strict=True)
    headers = read_headers(frames, [len(frame) for frame in frames])
    replay, detector, compared = (
        Replay(Recording(np.array(times), headers, np.array(in_ports), np.array(out_ports)), began),
        shipped_models()[0],
        0,
    )
    for (now, live), pinned in zip(steps, [*pins[1:], []], strict=True):
        replayed = replay.step(now)
        replay.monitor.doubt(replayed.streams[detector.score(replayed.features).doubted], now)
        for stream in live.streams[pinned]:
            replay.monitor.pin(int(stream), network.rules()[0].conversation)
        assert replayed.features.shape == live.features.shape
        difference = np.abs(replayed.features - live.features).max(axis=0, initial=0)
        assert difference.max() < 0.01, FEATURE_NAMES[difference.argmax()]
        compared += len(live.features)
    assert compared > 150


def test_generated_headers_have_the_sizes_of_real_ones():
    stage = Stage([1])
    transfer(stage, stage.host(), stage.host())
    headers = stage.recording()[0].headers
    full = headers[headers["payload_length"] > 20]
    overheads = set((full["length"] - full["payload_length"] - 12 * full["tcp_options"]).tolist())
    assert overheads
    assert overheads <= {14 + 20 + 20, 14 + 40 + 20}
