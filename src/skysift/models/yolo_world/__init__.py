"""YOLO-World v2 and AeroPinWorld."""
