# A tracker like IDEA's, with the dimensions of Delphes's card for it. Lengths are in mm, the field in tesla,
# and material in radiation lengths. The drift chamber's stereo angles appear only as its resolution in z.
field: 2
beam_spot: [0.006, 0.00002, 0.3]
barrel:
  - {kind: passive, radii: [10], half_length: 1000, material: 0.0068}
  - {kind: vertex, radii: [13.7], half_length: 96.5, material: 0.0033, resolution: [0.003, 0.003]}
  - {kind: vertex, radii: [23.7], half_length: 160.9, material: 0.0033, resolution: [0.003, 0.003]}
  - {kind: vertex, radii: [34], half_length: 257, material: 0.0033, resolution: [0.003, 0.003]}
  - {kind: vertex, radii: [141], half_length: 163.1, material: 0.0044, resolution: [0.003, 0.003]}
  - {kind: vertex, radii: [315], half_length: 340, material: 0.0044, resolution: [0.007, 0.007]}
  - {kind: passive, radii: [345], half_length: 2125, material: 0.0008}
  - kind: gas
    radii: [456, 663, 870, 1077, 1283, 1490, 1697, 1904]
    half_length: 2000
    material: 0.00036
    resolution: [0.1, 1.5]
    rows: 14
  - {kind: passive, radii: [2020], half_length: 2125, material: 0.012}
  - {kind: silicon, radii: [2040, 2060], half_length: 2350, material: 0.005, resolution: [0.007, 0.09]}
disks:
  - {kind: vertex, z: 302.3, radii: [34, 280], material: 0.0097, resolution: [0.007, 0.007]}
  - {kind: vertex, z: 620, radii: [73, 300], material: 0.0097, resolution: [0.007, 0.007]}
  - {kind: vertex, z: 930, radii: [108, 300], material: 0.0097, resolution: [0.007, 0.007]}
  - {kind: passive, z: 2125, radii: [345, 2020], material: 0.045}
  - {kind: forward, z: 2300, radii: [300, 2020], material: 0.005, resolution: [0.007, 0.09]}
  - {kind: forward, z: 2320, radii: [300, 2020], material: 0.005, resolution: [0.007, 0.09]}
