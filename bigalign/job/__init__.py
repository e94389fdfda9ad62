"""What surrounds every algorithm: inputs, outputs, planning and publishing."""
