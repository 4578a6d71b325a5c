description: Sudden harmless traffic that resembles a flood, and must be left alone
network:
  switches: [s1]
  stock_switches: true
  hosts: {server: s1, uploader: s1, downloader: s1, camera: s1, tester: s1, browser: s1}
duration_s: 14
traffic:
  - {kind: ping, from: [uploader, downloader, camera], to: server, per_s: 10, duration_s: 1.5}
  - {kind: upload, from: uploader, to: server, start_s: 2, duration_s: 3}
  - {kind: download, from: downloader, to: server, start_s: 5, duration_s: 3}
  - {kind: camera, from: camera, to: server, mbit_per_s: 20, start_s: 9, duration_s: 4}
  - {kind: ping, from: tester, to: server, per_s: 500, start_s: 9, duration_s: 2}
  - {kind: http, from: browser, to: server, per_s: 40, start_s: 11, duration_s: 2}
