description: SYN, ACK, UDP and ICMP floods, one after another, over IPv4 and IPv6
network: smart-building
duration_s: 20
attacks:
  - {kind: syn_flood, from: plug, to: web, rate_pps: 20000, start_s: 2, duration_s: 3}
  - {kind: ack_flood, from: printer, to: broker, port: 1883, rate_pps: 5000, start_s: 5, duration_s: 3}
  - {kind: udp_flood, from: camera, to: router, port: 53, payload_bytes: 512, start_s: 8, duration_s: 3}
  - {kind: icmp_flood, from: lights, to: recorder, payload_bytes: 56, start_s: 11, duration_s: 3}
  - {kind: syn_flood, from: meter, to: web, ipv6: true, start_s: 14, duration_s: 3}
