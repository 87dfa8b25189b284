//! The accesses of custom instructions.

use super::accesses::Access;
use super::place::Place;
use super::report::Site;
use crate::instructions::CustomAccess;
use memloom_records::Source;

/// Where no register shows a value, a load beside the instruction reads it.
pub fn report<'a>(call: &mut Access<'_, 'a>, custom: CustomAccess<'a>) {
    let CustomAccess { base, offset, access, value } = custom;
    let of = call.module.integer_type(8 * u32::from(access.bytes));
    let address = call.before().offset(base, offset as u64);
    let read = |site: &Site<'a>, place: Place<'a>| {
        site.needs_value().then(|| place.builder().freeze(place.builder().load(of, address, 1)))
    };
    let low = |place: Place<'a>| value.map(|value| place.builder().resize(value, of, false));
    let load = access.loads.then(|| call.site(0, base)).flatten();
    let store = access.stores.then(|| call.site(Source::STORE, base)).flatten();
    let (before, behind) = (call.before(), call.behind());

    // Both values are read before any hook runs.
    let loaded = load.as_ref().and_then(|site| low(behind).or_else(|| read(site, before)));
    let store_place = if value.is_some() { before } else { behind };
    let stored = store.as_ref().and_then(|site| low(before).or_else(|| read(site, behind)));
    load.inspect(|site| site.call(behind, address, access.bytes.into(), loaded));
    store.inspect(|site| site.call(store_place, address, access.bytes.into(), stored));
}
