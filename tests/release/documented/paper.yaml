kernelsweep: {devices: [cpu], operations: [scale], suite: smoke}
