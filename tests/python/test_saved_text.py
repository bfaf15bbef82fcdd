"""CSV and vocabulary files as people save them read like clean ones, or the error names the cause."""

import pytest

import tensormill as tf

AS_SAVED = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank last lines": lambda text: text + "\n\r\n",
    "no last newline": lambda text: text.removesuffix("\n"),
    "spaces around numbers": lambda text: text.replace("1", " 1").replace("5", "5 "),
}
COLUMNS = [[0], [""], [0.0]]


def drain(session, fetches):
    rows = []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            rows.append(tuple(session.run(fetches)))
    return rows


def with_reader(session, path):
    paths = tf.FIFOQueue(1, tf.string)
    session.run(paths.enqueue(path))
    session.run(paths.close())
    return drain(session, tf.decode_csv(tf.TextLineReader().read(paths)[1], COLUMNS))


def with_dataset(session, path):
    rows = tf.data.TextLineDataset(path).map(lambda line: tf.decode_csv(line, COLUMNS))
    return drain(session, rows.make_one_shot_iterator().get_next())


def with_csv_dataset(session, path):
    return drain(session, tf.data.experimental.CsvDataset(path, COLUMNS).make_one_shot_iterator().get_next())


@pytest.fixture
def saved(tmp_path):
    def save(text, name="saved.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize("read", [with_reader, with_dataset, with_csv_dataset])
@pytest.mark.parametrize("change", AS_SAVED.values(), ids=AS_SAVED)
def test_csv(read, change, session, saved):
    assert read(session, saved(change('1,é,0.5\n2,"a,b",\n'))) == [(1, "é".encode(), 0.5), (2, b"a,b", 0)]


def test_csv_cut_from_a_whole_file(session, saved):
    lines = tf.string_split([tf.read_file(saved("\ufeff1,a,2\r\n3,b, \r\n"))], "\n").values
    assert [column.tolist() for column in session.run(tf.decode_csv(lines, COLUMNS))] == [[1, 3], [b"a", b"b"], [2, 0]]


@pytest.mark.parametrize("read", [with_reader, with_dataset, with_csv_dataset])
def test_a_bad_cell_is_shown_with_its_place(read, session, saved):
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"'2 kg' is not a valid float32: column 3.*'3,c,2 kg'"
    ) as raised:
        read(session, saved("1,a,0\n2,b,1\n3,c,2 kg\n"))
    assert read is with_reader or "saved.txt:3" in raised.value.message


def test_another_delimiter_is_named(session, saved):
    with pytest.raises(tf.errors.InvalidArgumentError, match="field_delim=';'"):
        with_dataset(session, saved("1;a;0,5\n"))


def test_csv_dataset_skips_each_files_header(session, saved):
    paths = [saved("a;b;c\n1;x;NA\n", "first"), saved("a;b;c\n2;y;3\n", "second")]
    rows = tf.data.experimental.CsvDataset(
        paths, [tf.int64, -1.0], header=True, field_delim=";", na_value="NA", select_cols=[0, 2]
    )
    assert drain(session, rows.make_one_shot_iterator().get_next()) == [(1, -1), (2, 3)]


def test_csv_dataset_keeps_the_line_breaks_of_quoted_fields(session, saved):
    path = saved('"n\n",t,x\n1,"a\r\n\n""b"",\n",2\n3,"",4\n5,"\n",6\n')
    rows = tf.data.experimental.CsvDataset(path, COLUMNS, header=True).make_one_shot_iterator().get_next()
    assert drain(session, rows) == [(1, b'a\r\n\n"b",\n', 2), (3, b"", 4), (5, b"\n", 6)]


def test_a_stray_quote_spoils_only_its_own_record(session, saved):
    rows = tf.data.experimental.CsvDataset(saved('1,"a\nb",2\n3,5" disk,4\n5,c,6\n7,"d,8\n9,e,0\n'), COLUMNS)
    row = rows.make_one_shot_iterator().get_next()
    assert session.run(row) == (1, b"a\nb", 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"saved.txt:3: Unquoted fields cannot have quotes"):
        session.run(row)
    assert session.run(row) == (5, b"c", 6)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"saved.txt:5: A quoted field has no closing quote"):
        session.run(row)


@pytest.mark.parametrize("change", AS_SAVED.values(), ids=AS_SAVED)
def test_vocabulary(change, session, saved):
    words = tf.contrib.lookup.index_table_from_file(saved(change("the\ncafé\n"), "words"))
    counts = tf.contrib.lookup.index_table_from_file(
        saved(change("the\t15\ncafé\t2\n")), key_column_index=0, value_column_index=1
    )
    session.run(tf.tables_initializer())
    keys = tf.constant(["the", "café", ""])
    assert session.run(words.lookup(keys)).tolist() == [0, 1, -1]
    assert session.run(counts.lookup(keys)).tolist() == [15, 2, -1]
    assert tf.feature_column.categorical_column_with_vocabulary_file("x", saved(change("a\nb\n"))).num_buckets == 2


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("a\t1\n\nb\t2\n", "utf-8", r"Line 2 of .*saved.txt, '', is blank"),
        ("a\t1\nb 2\n", "utf-8", r"Line 2 of .*'b 2', has no column 2"),
        ("a\tone\n", "utf-8", r"Line 1 of .*'one', which is not a valid int64"),
        ("\n", "utf-8", "is empty"),
        ("a\t1\n", "utf-16", "UTF-16"),
    ],
)
def test_a_bad_vocabulary_names_the_cause(text, encoding, message, session, saved):
    table = tf.contrib.lookup.index_table_from_file(
        saved(text, encoding=encoding), key_column_index=0, value_column_index=1
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(table.initializer)
