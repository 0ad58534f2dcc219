"""Image files, augmentation, and the flows of ImageDataGenerator."""
