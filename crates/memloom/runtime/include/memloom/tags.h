/* Tags: names on accesses, which reach the machine instructions. In a plain build they do nothing. */

#ifdef __ML_TAGS
void *__memloom_tagged(const char *name, const volatile void *pointer) __attribute__((nothrow));

/* The pointer, for accesses that get the tag: *ML_TAGGED("mystore1", p) = v */
#define ML_TAGGED(name, pointer) ((__typeof__(1 ? (pointer) : 0))__memloom_tagged("" name, (pointer)))

/* Tags each access that names a variable or a field: int key ML_TAG("secret");
   clang ignores the annotation on a bit-field. The rest lets memloom say so. */
#if defined(__cplusplus) && __cplusplus >= 201103L
extern "C++" {
constexpr unsigned __memloom_digest(const char *name) {
  return *name ? static_cast<unsigned char>(*name) + 31 * __memloom_digest(name + 1) : 0;
}
template <unsigned __file, unsigned __line, unsigned __column> struct __memloom_tag_place {
  __attribute__((used, nodebug)) static void mark() {}
};
}
#define ML_TAG(name)                                                                               \
  __attribute__((annotate("memloom.tag=" name,                                                     \
                          &::__memloom_tag_place<::__memloom_digest(__FILE_NAME__), __LINE__,      \
                                                 __builtin_COLUMN()>::mark)))
#elif defined(__cplusplus)
#define ML_TAG(name) __attribute__((annotate("memloom.tag=" name)))
#else
#define ML_TAG(name) __attribute__((annotate("memloom.tag=" name), btf_decl_tag("memloom.tag=" name)))
#endif

/* The same for a variable that another file defines, on which clang ignores both attributes:
   extern int key; ML_TAG_EXTERN("secret", key); */
void __memloom_tag_variable(const char *name, const volatile void *variable) __attribute__((nothrow));
#define ML_TAG_EXTERN(name, variable)                                                              \
  __attribute__((used)) static void __ML_JOIN(__memloom_extern_, __COUNTER__)(void) {              \
    __memloom_tag_variable("" name, &(variable));                                                  \
  }                                                                                                \
  struct __memloom_declaration
#else
#define ML_TAGGED(name, pointer) (pointer)
#define ML_TAG(name)
#define ML_TAG_EXTERN(name, variable) struct __memloom_declaration
#endif

/* In a policy: metadata of this kind is a tag too, with its texts and integers. */
#define ML_CARRY(kind) __ML_DECLARE("carry", kind)

/* In a policy: accesses with this tag become a declared load or store. One tag may select several,
   of different widths. An instruction's own name selects it anyway. */
#define ML_SELECT(tag, function) __ML_DECLARE("select", tag, #function)
