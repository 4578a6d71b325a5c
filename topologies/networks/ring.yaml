description: A plant's ring of four switches
switches: [s1, s2, s3, s4]
links:
  - [s1, s2]
  - [s2, s3]
  - [s3, s4]
  - [s4, s1]
hosts:
  scada: s1
  historian: s1
  plc1: s2
  sensor1: s2
  plc2: s3
  sensor2: s3
  plc3: s4
  laptop: s4
traffic:
  - {kind: mqtt, from: [plc1, plc2, plc3], to: historian, per_s: 20}
  - {kind: http, from: laptop, to: scada, per_s: 3}
  - {kind: ping, from: [sensor1, sensor2], to: scada, per_s: 10}
  - {kind: ping, from: plc1, to: plc3, per_s: 10, ipv6: true}
