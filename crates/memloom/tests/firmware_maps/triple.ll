target triple = "riscv32-unknown-unknown-elf"

@factor = global i32 3

define i32 @main() {
  %old = load i32, ptr @factor
  %new = mul i32 %old, 14
  store i32 %new, ptr @factor
  ret i32 %new
}
