"""The ways to get a machine to judge: this one, a snapshot, or one made up for wheels."""
