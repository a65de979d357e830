// Builds the layer that a model file holds, as rnnfast.load does in Python.
#pragma once

#include "api/file/tensor_file.h"
#include "api/packed_model.h"

namespace rnnfast {

using AnyModel = std::variant<std::shared_ptr<const PackedModel<float>>,
                              std::shared_ptr<const PackedModel<double>>>;

AnyModel load_layer(TensorFile& file);

}  // namespace rnnfast
