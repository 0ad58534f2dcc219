"""The batches of ImageDataGenerator's flows, made with the cache and the warp of tfload."""
