"""Whether a derivative is right: call → claims → measurements → decision → explanation → words."""
