# A tracker like ILD_00's. Lengths are in mm, the field in tesla, and material in radiation lengths.
field: 3.5
beam_spot: [0.0005, 0.00001, 0.2]
barrel:
  - {kind: passive, radii: [14.5], half_length: 200, material: 0.0014}
  - {kind: vertex, radii: [16, 18], half_length: 62.5, material: 0.00107, resolution: [0.0028, 0.0028], background: 0.2}
  - {kind: vertex, radii: [37, 39, 58, 60], half_length: 125, material: 0.00107, resolution: [0.0028, 0.0028], background: 0.01}
  - {kind: silicon, radii: [165], half_length: 371, material: 0.0065, resolution: [0.007, 0.05]}
  - {kind: silicon, radii: [309], half_length: 645, material: 0.0065, resolution: [0.007, 0.05]}
  - {kind: passive, radii: [329], half_length: 2250, material: 0.013}
  - kind: gas
    radii: [437, 521, 605, 689, 773, 857, 941, 1025, 1109, 1193, 1277, 1361, 1445, 1529, 1613, 1697]
    half_length: 2250
    material: 0.0008
    resolution: [0.1, 0.5]
    rows: 14
disks:
  - {kind: forward, z: 220, radii: [39, 164], material: 0.0025, resolution: [0.007, 0.007]}
  - {kind: forward, z: 371.5, radii: [50, 308], material: 0.0025, resolution: [0.007, 0.007]}
  - {kind: forward, z: 645.5, radii: [70, 308], material: 0.0025, resolution: [0.007, 0.007]}
  - {kind: forward, z: 1046, radii: [100, 308], material: 0.0025, resolution: [0.007, 0.007]}
  - {kind: forward, z: 1447, radii: [130, 308], material: 0.0025, resolution: [0.007, 0.007]}
  - {kind: forward, z: 1848, radii: [160, 308], material: 0.0025, resolution: [0.007, 0.007]}
  - {kind: forward, z: 2250, radii: [190, 308], material: 0.0025, resolution: [0.007, 0.007]}
