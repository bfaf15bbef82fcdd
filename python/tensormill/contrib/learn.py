"""Of `tf.contrib.learn`, only the names of the modes, which programs use without the rest."""


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"
