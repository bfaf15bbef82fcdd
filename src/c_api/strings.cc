#include "c_api/strings.h"

namespace tstring = tensormill::c_api::tstring;

void TF_StringInit(TF_TString* string) { *string = {}; }

TF_TString_Type TF_StringGetType(const TF_TString* string) { return tstring::type(*string); }
size_t TF_StringGetSize(const TF_TString* string) { return tstring::size(*string); }
const char* TF_StringGetDataPointer(const TF_TString* string) { return tstring::data(*string); }

size_t TF_StringGetCapacity(const TF_TString* string) {
  switch (tstring::type(*string)) {
    case TF_TSTR_SMALL: return tstring::kSmallCapacity;
    case TF_TSTR_LARGE: return string->words[1];
    default: return 0;
  }
}

void TF_StringDealloc(TF_TString* string) {
  tstring::destroy(*string);
  *string = {};
}

void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size) {
  tstring::destroy(*string);
  *string = {{tstring::header(size, TF_TSTR_VIEW), std::bit_cast<size_t>(bytes), 0}};
}

void TF_StringCopy(TF_TString* string, const char* bytes, size_t size) {
  TF_TString copy;  // Made aside, since `bytes` may lie in the string itself.
  tstring::construct(copy, bytes, size);
  tstring::destroy(*string);
  *string = copy;
}
