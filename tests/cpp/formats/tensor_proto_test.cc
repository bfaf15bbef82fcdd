#include "formats/tensor_proto.h"

#include "temporary_directory.h"
#include "tensormill/tensor.pb.h"

namespace tensormill {
namespace {

tensorflow::TensorProto proto_of(const Tensor& tensor) {
  tensorflow::TensorProto proto;
  to_proto(tensor, proto);
  return proto;
}

TEST(TensorProto, EveryDTypeRoundTripsListedPackedAndEmpty) {
  for (int number = 1; number < 32; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!kPlainTypes.contains(dtype)) continue;
    const Tensor uniform = Tensor::filled(dtype, {100, 3}, -3);
    const Tensor mixed = uniform.clone();
    copy_elements(Tensor::filled(dtype, {}, 0), 0, mixed, 299, 1);
    for (const Tensor& tensor : {uniform, mixed, Tensor(dtype, {0, 2})}) {
      EXPECT_TRUE(from_proto(proto_of(tensor)) == tensor) << to_string(dtype);
    }
    EXPECT_LT(proto_of(uniform).ByteSizeLong(), 40);
  }
  const Tensor text = Tensor::scalar(std::string("a\0\xff", 3));
  EXPECT_TRUE(from_proto(proto_of(text)) == text);
}

TEST(TensorProto, AShortListRepeatsItsLastValueAndAnEmptyOneIsZeros) {
  tensorflow::TensorProto proto = proto_of(Tensor::filled(DType::kInt32, {4}, 1));
  proto.add_int_val(2);
  EXPECT_EQ(from_proto(proto).integers(), (Dims{1, 2, 2, 2}));
  proto.clear_int_val();
  EXPECT_EQ(from_proto(proto).integers(), (Dims{0, 0, 0, 0}));
}

TEST(TensorProto, ContradictionsAreRefused) {
  tensorflow::TensorProto proto = proto_of(Tensor::scalar(1));
  proto.add_int_val(2);
  EXPECT_THAT([&] { from_proto(proto); }, Fails(Code::kInvalidArgument, "lists 2 values"));
  proto.set_tensor_content("12345");
  EXPECT_THAT([&] { from_proto(proto); }, Fails(Code::kInvalidArgument, "5 bytes"));
  proto.mutable_tensor_shape()->add_dim()->set_size(-1);
  EXPECT_THAT([&] { from_proto(proto); }, Fails(Code::kInvalidArgument, "unknown shape"));
}

}  // namespace
}  // namespace tensormill
