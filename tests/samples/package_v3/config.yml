frame_stack: 2
normalize: true
