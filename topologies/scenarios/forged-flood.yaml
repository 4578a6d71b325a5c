description: Floods that forge random addresses, a neighbour's address, and random MACs
network: ring
duration_s: 16
attacks:
  - {kind: syn_flood, from: sensor1, to: scada, forge: addresses, start_s: 2, duration_s: 3}
  - {kind: syn_flood, from: sensor2, to: scada, forge: laptop, start_s: 6, duration_s: 3}
  - {kind: udp_flood, from: laptop, to: historian, port: 514, forge: macs, start_s: 10, duration_s: 3}
