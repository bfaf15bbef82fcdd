// Builds the graph y = x * x and runs it, through the C API.
//
//	go run square.go
package main

// #cgo pkg-config: tensormill_c
// #include <stdlib.h>
// #include <tensormill/c_api.h>
import "C"

import (
	"fmt"
	"log"
	"unsafe"
)

func check(status *C.TF_Status) {
	if C.TF_GetCode(status) != C.TF_OK {
		log.Fatal(C.GoString(C.TF_Message(status)))
	}
}

// addOperation adds an op on floats. typeAttr is its attribute that says so.
func addOperation(graph *C.TF_Graph, status *C.TF_Status, opType, name, typeAttr string,
	inputs ...C.TF_Output) C.TF_Output {
	cType, cName, cAttr := C.CString(opType), C.CString(name), C.CString(typeAttr)
	for _, text := range []*C.char{cType, cName, cAttr} {
		defer C.free(unsafe.Pointer(text))
	}
	description := C.TF_NewOperation(graph, cType, cName)
	C.TF_SetAttrType(description, cAttr, C.TF_FLOAT)
	for _, input := range inputs {
		C.TF_AddInput(description, input)
	}
	operation := C.TF_FinishOperation(description, status)
	check(status)
	return C.TF_Output{oper: operation}
}

// elements lasts as long as the tensor does.
func elements(tensor *C.TF_Tensor) []float32 {
	return unsafe.Slice((*float32)(C.TF_TensorData(tensor)), C.TF_TensorElementCount(tensor))
}

func main() {
	status := C.TF_NewStatus()
	defer C.TF_DeleteStatus(status)
	graph := C.TF_NewGraph()
	defer C.TF_DeleteGraph(graph)
	x := addOperation(graph, status, "Placeholder", "x", "dtype")
	y := addOperation(graph, status, "Mul", "y", "T", x, x)

	options := C.TF_NewSessionOptions()
	defer C.TF_DeleteSessionOptions(options)
	session := C.TF_NewSession(graph, options, status)
	check(status)
	defer C.TF_DeleteSession(session, status)

	values := []float32{1, 2, 3}
	count := C.int64_t(len(values))
	fed := C.TF_AllocateTensor(C.TF_FLOAT, &count, 1, C.size_t(count)*C.sizeof_float)
	defer C.TF_DeleteTensor(fed)
	copy(elements(fed), values)

	var result *C.TF_Tensor
	C.TF_SessionRun(session, nil, &x, &fed, 1, &y, &result, 1, nil, 0, nil, status)
	check(status)
	defer C.TF_DeleteTensor(result)
	fmt.Println(elements(result))
}
