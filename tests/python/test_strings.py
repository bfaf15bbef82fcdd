from recorded import recorded


@recorded
def test_node_names(tf):
    x = tf.placeholder(tf.string, [None])
    feature = {"a": tf.FixedLenFeature([], tf.int64)}
    tensors = [
        tf.string_split(x).values,
        tf.reduce_join(x),
        tf.decode_csv(x, [[1]])[0],
        tf.parse_example(x, feature)["a"],
        tf.parse_single_example(x[0], feature)["a"],
        tf.contrib.lookup.index_table_from_tensor(["a"]).lookup(x),
    ]
    return [tensor.name for tensor in tensors]
