// Builds the graph y = x * x and runs it, through the C API and JNA.
//
//     java -cp /usr/share/java/jna.jar Square.java
import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import java.util.Arrays;

public class Square {
  @Structure.FieldOrder({"oper", "index"})
  public static class Output extends Structure {
    public Pointer oper;
    public int index;

    public static class ByValue extends Output implements Structure.ByValue {}
  }

  // A long stands for size_t, as suits 64-bit Linux.
  public interface Api extends Library {
    int TF_FLOAT = 1;

    Pointer TF_NewStatus();
    int TF_GetCode(Pointer status);
    String TF_Message(Pointer status);
    void TF_DeleteStatus(Pointer status);

    Pointer TF_AllocateTensor(int type, long[] dims, int rank, long length);
    Pointer TF_TensorData(Pointer tensor);
    void TF_DeleteTensor(Pointer tensor);

    Pointer TF_NewGraph();
    Pointer TF_NewOperation(Pointer graph, String type, String name);
    void TF_AddInput(Pointer description, Output.ByValue input);
    void TF_SetAttrType(Pointer description, String name, int type);
    Pointer TF_FinishOperation(Pointer description, Pointer status);
    void TF_DeleteGraph(Pointer graph);

    Pointer TF_NewSessionOptions();
    Pointer TF_NewSession(Pointer graph, Pointer options, Pointer status);
    void TF_SessionRun(Pointer session, Pointer runOptions, Output feed, Pointer[] values, int feedCount, Output fetch,
        Pointer[] results, int fetchCount, Pointer[] targets, int targetCount, Pointer runMetadata, Pointer status);
    void TF_DeleteSession(Pointer session, Pointer status);
    void TF_DeleteSessionOptions(Pointer options);
  }

  static final Api api = Native.load("tensormill_c", Api.class);
  static final Pointer status = api.TF_NewStatus();

  static void check() {
    if (api.TF_GetCode(status) != 0) throw new IllegalStateException(api.TF_Message(status));
  }

  // Adds an op on floats. typeAttr is its attribute that says so.
  static Output addOperation(Pointer graph, String type, String name, String typeAttr, Output... inputs) {
    Pointer description = api.TF_NewOperation(graph, type, name);
    api.TF_SetAttrType(description, typeAttr, Api.TF_FLOAT);
    for (Output input : inputs) {
      Output.ByValue copy = new Output.ByValue();
      copy.oper = input.oper;
      copy.index = input.index;
      api.TF_AddInput(description, copy);
    }
    Output output = new Output();
    output.oper = api.TF_FinishOperation(description, status);
    check();
    return output;
  }

  public static void main(String[] arguments) {
    Pointer graph = api.TF_NewGraph();
    Output x = addOperation(graph, "Placeholder", "x", "dtype");
    Output y = addOperation(graph, "Mul", "y", "T", x, x);

    Pointer options = api.TF_NewSessionOptions();
    Pointer session = api.TF_NewSession(graph, options, status);
    check();

    float[] values = {1, 2, 3};
    Pointer fed = api.TF_AllocateTensor(Api.TF_FLOAT, new long[] {values.length}, 1, values.length * Float.BYTES);
    api.TF_TensorData(fed).write(0, values, 0, values.length);
    Pointer[] results = new Pointer[1];
    api.TF_SessionRun(session, null, x, new Pointer[] {fed}, 1, y, results, 1, null, 0, null, status);
    check();
    System.out.println(Arrays.toString(api.TF_TensorData(results[0]).getFloatArray(0, values.length)));

    api.TF_DeleteTensor(results[0]);
    api.TF_DeleteTensor(fed);
    api.TF_DeleteSession(session, status);
    api.TF_DeleteSessionOptions(options);
    api.TF_DeleteGraph(graph);
    api.TF_DeleteStatus(status);
  }
}
