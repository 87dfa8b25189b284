//! Vector accesses that are masked, scattered or interleaved. Each lane that is on is reported
//! by itself, from the first to the last.

use super::accesses::{Access, is_named};
use super::place::Place;
use memloom_llvm::ir::{Opcode, Predicate, Shape, Value};
use memloom_records::Source;

/// The roles of an intrinsic's arguments, a letter each. An intrinsic that has a `v` stores it,
/// and any other loads its result.
///
/// | | | | |
/// |---|---|---|---|
/// | `v` a vector | `p` where the lanes lie in a row | `P` a vector of pointers | `c` where the lanes that are on lie in a row |
/// | `m` the mask | `n` how many lanes count | `i` a vector of indices | `s` the bytes per lane or per index |
/// | `l` the one lane | `_` of no interest | | |
fn roles(name: &str) -> Option<String> {
    const EXACT: [(&str, &str); 17] = [
        ("masked.load", "pm_"),
        ("masked.store", "vpm"),
        ("masked.gather", "Pm_"),
        ("masked.scatter", "vPm"),
        ("masked.expandload", "cm_"),
        ("masked.compressstore", "vcm"),
        ("vp.load", "pmn"),
        ("vp.store", "vpmn"),
        ("vp.gather", "Pmn"),
        ("vp.scatter", "vPmn"),
        ("experimental.vp.strided.load", "psmn"),
        ("experimental.vp.strided.store", "vpsmn"),
        ("x86.sse2.maskmov.dqu", "vmp"),
        ("aarch64.sve.ld1", "mp"),
        ("aarch64.sve.ldnt1", "mp"),
        ("aarch64.sve.st1", "vmp"),
        ("aarch64.sve.stnt1", "vmp"),
    ];
    const FAMILIES: [(&str, &str); 7] = [
        ("x86.avx.maskload.", "pm"),
        ("x86.avx2.maskload.", "pm"),
        ("x86.avx.maskstore.", "pmv"),
        ("x86.avx2.maskstore.", "pmv"),
        ("x86.avx2.gather.", "_pims"),
        ("x86.avx512.mask.gather", "_pims"),
        ("x86.avx512.mask.scatter", "pmivs"),
    ];
    let exact = EXACT.iter().find(|(base, _)| is_named(name, base));
    let found = exact.or_else(|| FAMILIES.iter().find(|(start, _)| name.starts_with(start)));
    let of_arm = |count: usize| {
        let (stored, kept) = ("v".repeat(count), "_".repeat(count));
        let all = [
            (format!("neon.ld{count}"), "p".to_owned()),
            (format!("neon.ld1x{count}"), "p".to_owned()),
            (format!("neon.ld{count}r"), "p".to_owned()),
            (format!("neon.ld{count}lane"), format!("{kept}lp")),
            (format!("neon.st{count}"), format!("{stored}p")),
            (format!("neon.st1x{count}"), format!("{stored}p")),
            (format!("neon.st{count}lane"), format!("{stored}lp")),
            (format!("sve.ld{count}.sret"), "mp".to_owned()),
            (format!("sve.st{count}"), format!("{stored}mp")),
        ];
        let name = name.strip_prefix("aarch64.")?;
        all.into_iter().find(|(base, _)| is_named(name, base)).map(|(_, roles)| roles)
    };
    found.map(|(_, roles)| (*roles).to_owned()).or_else(|| (2..=4).find_map(of_arm))
}

/// Returns whether it knows the intrinsic.
pub fn report_intrinsic<'a>(access: &mut Access<'_, 'a>, name: &str) -> bool {
    let (module, call, arguments) =
        (access.module, access.instruction, access.instruction.arguments());
    let Some(roles) = roles(name).filter(|roles| roles.len() == arguments.len()) else {
        return false;
    };
    let argument = |role| roles.find(role).map(|index| arguments[index]);
    let Some(pointer) = ['p', 'P', 'c'].into_iter().find_map(argument) else { return false };
    let is_store = roles.contains('v');
    let flags = Source::PART | (u8::from(is_store) * Source::STORE);
    let Some(site) = access.site(flags, pointer) else { return true };
    let place = if is_store { access.before() } else { access.behind() };
    let vectors: Vec<Value> = match call.type_of().shape() {
        Shape::Void => {
            roles.match_indices('v').map(|(at, _)| access.stored_operand(&site, at)).collect()
        }
        Shape::Struct(all) => {
            (0..all.len()).map(|at| place.builder().extract(call, at as u32)).collect()
        }
        _ => vec![call],
    };
    let Shape::Vector { element, .. } = vectors[0].type_of().shape() else { return false };
    let size = module.store_size(element);
    if module.bits_of(element) != 8 * size {
        return false;
    }
    // The elements of one lane of all the vectors are neighbours.
    let report = |place: Place<'a>, address, lane| {
        for (vector, index) in vectors.iter().zip(0..) {
            let value = place.builder().lane(*vector, lane);
            place.report_value(&site, place.offset(address, index * size), value);
        }
    };
    let base = name.split('.').nth(2).filter(|_| name.starts_with("aarch64.neon."));
    if base.is_some_and(|base| base.contains("1x")) {
        let bytes = module.store_size(vectors[0].type_of());
        for (vector, index) in vectors.iter().zip(0..) {
            place.report_value(&site, place.offset(pointer, index * bytes), *vector);
        }
    } else if let Some(lane) =
        argument('l').or(base.filter(|it| it.ends_with('r')).map(|_| place.word(0)))
    {
        report(place, pointer, lane);
    } else {
        let stride = argument('s').unwrap_or(place.word(size * vectors.len() as u64));
        for_each_lane(place, &argument, vectors[0], stride, &report);
    }
    true
}

/// `body` gets the address and the number of each lane that is on.
fn for_each_lane<'a>(
    place: Place<'a>,
    argument: &dyn Fn(char) -> Option<Value<'a>>,
    vector: Value<'a>,
    stride: Value<'a>,
    body: &dyn Fn(Place<'a>, Value<'a>, Value<'a>),
) {
    let word = place.module.word_type();
    let stride = place.builder().resize(stride, word, true);
    // A gather on x86 may have more indices than results, or fewer.
    let lengths = [Some(vector), argument('i')].into_iter().flatten().filter_map(|vector| {
        let Shape::Vector { length, is_scalable, .. } = vector.type_of().shape() else {
            return None;
        };
        Some((u64::from(length), is_scalable))
    });
    let count = match (argument('n'), lengths.min().unwrap_or_default()) {
        (Some(count), _) => place.to_word(count),
        (None, (length, true)) => place.scaled(length),
        (None, (length, false)) => place.word(length),
    };
    let taken = argument('c').map(|_| place.local(word));
    taken.inspect(|&taken| _ = place.builder().store(word.zero(), taken, 1));
    place.repeat(count, 1, |place, lane| {
        let always = place.module.integer_type(1).integer(1);
        let is_on = argument('m').map_or(always, |mask| is_on(place, mask, lane));
        place.only_if(is_on, |place| {
            let builder = place.builder();
            let Some(base) = argument('p').or(argument('c')) else {
                return argument('P')
                    .into_iter()
                    .for_each(|all| body(place, builder.lane(all, lane), lane));
            };
            let index = match (argument('i'), taken) {
                (Some(indices), _) => builder.resize(builder.lane(indices, lane), word, true),
                (None, Some(taken)) => {
                    let index = builder.load(word, taken, 1);
                    builder.store(
                        builder.binary(Opcode::LLVMAdd, index, word.integer(1)),
                        taken,
                        1,
                    );
                    index
                }
                (None, None) => lane,
            };
            body(place, builder.offset(base, builder.binary(Opcode::LLVMMul, index, stride)), lane);
        });
    });
}

/// The highest bit decides, which for a vector of single bits is the only one.
fn is_on<'a>(place: Place<'a>, mask: Value<'a>, lane: Value<'a>) -> Value<'a> {
    let bits = place.bits(place.builder().lane(mask, lane));
    place.builder().compare(Predicate::LLVMIntSLT, bits, bits.type_of().zero())
}
