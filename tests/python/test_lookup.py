import tempfile
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from recorded import error_of, recorded


def run(tf, fetches):
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        return session.run(fetches)


@recorded
def test_static_tables(tf):
    pairs = tf.lookup.KeyValueTensorInitializer(["a", "b", "a"], [1.5, 2.5, 1.5])
    table = tf.lookup.StaticHashTable(pairs, -1)
    found = table.lookup(tf.constant([["b", "z"], ["a", ""]]))
    sparse = table.lookup(tf.SparseTensor([[0, 1]], ["b"], [1, 3]))
    numbers = tf.contrib.lookup.HashTable(
        tf.contrib.lookup.KeyValueTensorInitializer([7, -1], ["x", "y"], tf.int64), "?"
    )
    ids = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(["a"], [0], value_dtype=tf.int64), 50)
    fetches = (
        found,
        sparse,
        table.size(),
        numbers.lookup(tf.constant(-1, tf.int64)),
        ids.lookup(tf.constant(["a", "q"])),
    )
    return found.shape, run(tf, [fetches, ids.size(), tf.size(table.export()[1])])


@recorded
def test_vocabularies(tf):
    lookup = tf.contrib.lookup
    words, ids = tf.constant(["lake", "and", "emerson", "palmer"]), tf.constant([2, 0, 5], tf.int64)
    names = ["emerson", "lake", "palmer"]
    with tempfile.TemporaryDirectory() as folder:
        path, pairs = str(Path(folder, "words")), str(Path(folder, "pairs"))
        Path(path).write_text("\n".join(names))
        Path(pairs).write_text("lake,x,0.5\nand,y,2\n")
        by_word = [
            lookup.index_table_from_file(path),
            lookup.index_table_from_file(tf.constant(path), num_oov_buckets=100, vocab_size=2),
            lookup.index_table_from_tensor(names, default_value=9),
            lookup.index_table_from_tensor(names, 100, hasher_spec=lookup.StrongHashSpec([1, 2])),
            lookup.IdTableWithHashBuckets(None, 100, lookup.HasherSpec("legacy", None)),
            tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(pairs, tf.string, 0, tf.float32, 2, None, ","), 0),
        ]
        by_id = [
            lookup.index_to_string_table_from_file(path, default_value="?"),
            lookup.index_to_string_table_from_tensor(names),
            lookup.index_table_from_tensor([5, 2], 100, dtype=tf.int64),
        ]
        found = [table.lookup(words) for table in by_word] + [table.lookup(ids) for table in by_id]
        return run(tf, [found, lookup.string_to_index(words, names), lookup.index_to_string(ids, names)])


@recorded
def test_errors(tf):
    lookup = tf.contrib.lookup
    table = lookup.index_table_from_tensor(["a"])
    with tf.Session() as session:
        return [
            error_of(lambda: session.run(table.lookup(tf.constant("a"))), "Table not initialized"),
            error_of(lambda: table.lookup(tf.constant(1))),
            error_of(lambda: session.run(lookup.index_table_from_tensor(["b", "b"]).initializer), "same key"),
            error_of(lambda: session.run(lookup.index_table_from_file("absent.txt").initializer), "absent.txt"),
            error_of(lambda: session.run(lookup.index_table_from_file(__file__, vocab_size=9999).initializer)),
            error_of(lambda: lookup.index_table_from_file("")),
            error_of(lambda: lookup.index_table_from_tensor(["a"], -1)),
        ]


@pytest.mark.parametrize("default", [-1, [-1, -2]])
def test_a_mutable_table_acts_as_a_dict_and_is_saved(default, session, tmp_path):
    table = tf.contrib.lookup.MutableHashTable(tf.int64, tf.int64, default, name="counts")
    keys, values = tf.placeholder(tf.int64), tf.placeholder(tf.int64)
    insert, remove, find = table.insert(keys, values), table.remove(keys), table.lookup(np.arange(60))
    random, model = np.random.RandomState(0), {}
    for _ in range(30):
        added, dropped = random.randint(60, size=9), random.randint(60, size=5)
        amounts = random.randint(99, size=(9, *np.shape(default)))
        session.run(insert, {keys: added, values: amounts})
        session.run(remove, {keys: dropped})
        model.update(zip(added, amounts.tolist()))  # noqa: B905
        model = {key: value for key, value in model.items() if key not in dropped}
        assert session.run(find).tolist() == [model.get(key, default) for key in range(60)]
    saver = tf.train.Saver()
    path = saver.save(session, str(tmp_path / "model"))
    assert [name for name, _ in tf.train.list_variables(path)] == ["counts-keys", "counts-values"]
    with tf.Session() as other:
        saver.restore(other, path)
        assert other.run(table.size()) == len(model)
        assert other.run(find).tolist() == session.run(find).tolist()


def test_a_static_table_keeps_its_first_contents(session):
    words = tf.placeholder(tf.string, [None])
    table = tf.contrib.lookup.index_table_from_tensor(words)
    session.run(table.initializer, {words: ["a"]})
    with pytest.raises(tf.errors.FailedPreconditionError, match="already initialized"):
        session.run(table.initializer, {words: ["b"]})
    keys, values = tf.constant(["a"]), tf.constant([0], tf.int64)
    session.run(tf.raw_ops.InitializeTableV2(table.resource_handle, keys, values))
    assert session.run(table.lookup(["a", "b"])).tolist() == [0, -1]


def test_a_dataset_can_use_a_table(session):
    table = tf.contrib.lookup.index_table_from_tensor(["a", "b"], num_oov_buckets=1)
    ids = tf.data.Dataset.from_tensors("b z a").map(lambda line: table.lookup(tf.string_split([line]).values))
    iterator = ids.make_initializable_iterator()
    session.run([tf.initialize_all_tables(), iterator.initializer])
    assert session.run(iterator.get_next()).tolist() == [1, 2, 0]
