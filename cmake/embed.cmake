# Writes the bytes of the file `input` to the file `output` as a C string literal. Run with `cmake -P`.
file(READ ${input} bytes HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
file(WRITE ${output} "\"${bytes}\"\n")
