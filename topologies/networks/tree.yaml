description: A binary tree of seven switches, with two hosts on each leaf
switches: [root, left, right, leaf1, leaf2, leaf3, leaf4]
links:
  - [root, left]
  - [root, right]
  - [left, leaf1]
  - [left, leaf2]
  - [right, leaf3]
  - [right, leaf4]
hosts:
  h1: leaf1
  h2: leaf1
  h3: leaf2
  h4: leaf2
  h5: leaf3
  h6: leaf3
  h7: leaf4
  h8: leaf4
traffic:
  - {kind: http, from: [h2, h4, h6], to: h8, per_s: 3}
  - {kind: mqtt, from: [h2, h6], to: h7, per_s: 5}
  - {kind: camera, from: h4, to: h7, mbit_per_s: 4}
