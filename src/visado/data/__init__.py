"""Label tables, images, boxes and stored predictions."""
