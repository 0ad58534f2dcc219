"""The stages that every loader shares: order, shard, shuffle, batch, transform, prefetch and budget."""
