description: A smart plug floods the building's MQTT broker
network: smart-building
duration_s: 17
attacks:
  - {kind: syn_flood, from: plug, to: broker, port: 1883, rate_pps: 10000, start_s: 3.5, duration_s: 5}
