//! Floating-point accesses, as integer ones and a move between the two kinds of register.

use crate::Error;
use crate::machine::Machine;
use crate::simplify::{Code, append, finish, shifted};
use memloom_riscv::{Op, Xlen};
use memloom_weaver::{Role, Sequence, Target, Value};

/// Eight bytes of the runtime's data. RV32 has no move for a double, so one goes through them.
const TRANSFER: &str = "__memloom_transfer";

/// Puts sequences and single instructions one behind another.
struct Builder {
    code: Code,
    suits_plain_objects: bool,
    needs_indivisibility: bool,
    /// What the second address gains for each byte.
    stride: i32,
}

impl Builder {
    /// The access of `sequence`, some bytes further on. Returns what it loads.
    fn access(
        &mut self,
        sequence: &Sequence<Op>,
        further: i32,
        data: Option<Value>,
    ) -> Option<Value> {
        let (mut code, result) = shifted(sequence, self.code.len() as u8);
        for (role, each) in &mut code {
            if matches!(role, Role::Locate | Role::Address) {
                each.immediate +=
                    further * if each.sources[0] == Some(Value::Base) { 1 } else { self.stride };
            }
            each.sources =
                each.sources.map(|source| if source == Some(Value::Data) { data } else { source });
        }
        self.code.append(&mut code);
        self.suits_plain_objects &= sequence.suits_plain_objects;
        self.needs_indivisibility |= sequence.needs_indivisibility;
        result
    }

    /// Interrupt handlers use the same bytes.
    fn transfer(&mut self, offset: i32) -> Option<Value> {
        self.needs_indivisibility = true;
        append(&mut self.code, Role::Anchor, Op::Addi, [None; 2], offset)
    }
}

pub fn sequences(
    machine: &Machine,
    integer: &[(Op, Sequence<Op>)],
) -> Result<Vec<(Op, Sequence<Op>)>, Error> {
    let transfer = (machine.address(TRANSFER)? - machine.data.start) as i32;
    let find = |wanted: Op| {
        integer
            .iter()
            .find(|(op, sequence)| *op == wanted && !sequence.has_branches())
            .map(|(_, sequence)| sequence)
    };
    let build = |op: Op| {
        let stride = machine.target.stride();
        let mut out = Builder {
            code: Code::new(),
            suits_plain_objects: true,
            needs_indivisibility: false,
            stride,
        };
        let data = Some(Value::Data);
        match (op, machine.target.isa.xlen) {
            (Op::Flw, _) | (Op::Fld, Xlen::Rv64) => {
                let (load, movement) =
                    if op == Op::Flw { (Op::Lw, Op::FmvWX) } else { (Op::Ld, Op::FmvDX) };
                let value = out.access(find(load)?, 0, None);
                append(&mut out.code, Role::Compute, movement, [value, None], 0);
            }
            (Op::Fsw, _) | (Op::Fsd, Xlen::Rv64) => {
                let (store, movement) =
                    if op == Op::Fsw { (Op::Sw, Op::FmvXW) } else { (Op::Sd, Op::FmvXD) };
                let value = append(&mut out.code, Role::Compute, movement, [data, None], 0);
                out.access(find(store)?, 0, value);
            }
            (Op::Fld, Xlen::Rv32) => {
                let load = find(Op::Lw)?;
                let halves = [0, 4].map(|further| (out.access(load, further, None), further));
                let anchor = out.transfer(transfer);
                for (half, further) in halves {
                    append(&mut out.code, Role::Compute, Op::Sw, [anchor, half], further);
                }
                append(&mut out.code, Role::Compute, Op::Fld, [anchor, None], 0);
            }
            _ => {
                // A check in the second half would come after the first half's stores.
                let store = find(Op::Sw)
                    .filter(|store| store.code.iter().all(|(role, _)| *role != Role::Check))?;
                let anchor = out.transfer(transfer);
                append(&mut out.code, Role::Compute, Op::Fsd, [anchor, data], 0);
                for further in [0, 4] {
                    let half =
                        append(&mut out.code, Role::Compute, Op::Lw, [anchor, None], further);
                    out.access(store, further, half);
                }
            }
        }
        let sequence = finish(out.code, None, out.suits_plain_objects)?;
        Some((op, Sequence { needs_indivisibility: out.needs_indivisibility, ..sequence }))
    };
    Ok([Op::Flw, Op::Fsw, Op::Fld, Op::Fsd].into_iter().filter_map(build).collect())
}
