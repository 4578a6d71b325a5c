description: Two floors of sensors, cameras and appliances, with their servers on a core switch
switches: [core, floor1, floor2]
links:
  - [core, floor1]
  - [core, floor2]
hosts:
  broker: core
  web: core
  router: core
  recorder: core
  thermostat: floor1
  lock: floor1
  camera: floor1
  plug: floor1
  meter: floor2
  lights: floor2
  display: floor2
  printer: floor2
traffic:
  - {kind: mqtt, from: [thermostat, lock, meter, lights], to: broker, per_s: 5}
  - {kind: http, from: [display, printer], to: web, per_s: 3}
  - {kind: dns, from: [plug, display], to: router, per_s: 2}
  - {kind: dhcp, from: printer, to: router, per_s: 0.5}
  - {kind: camera, from: camera, to: recorder, mbit_per_s: 4}
  - {kind: download, from: display, to: web, mbit_per_s: 20}
