use super::{Additions, Feature};
use anyhow::{Context as _, Result, anyhow, bail};
use memloom_plan::Plan;
use memloom_plan::context::{Context, INNER_SUFFIX, can_have_inner_entry};
use std::collections::BTreeSet;
use std::ffi::OsString;

const NEXT: &str = "ml_next_context";

#[derive(Default)]
pub struct Options {
    /// The functions for which `--wrap` or `--defsym` puts in another.
    redirected: BTreeSet<String>,
}

impl Feature for Options {
    fn note(&mut self, for_clang: &[OsString]) {
        let mut given = for_clang.iter().filter_map(|argument| argument.to_str());
        let mut words = Vec::new();
        while let Some(argument) = given.next() {
            let list =
                if argument == "-Xlinker" { given.next() } else { argument.strip_prefix("-Wl,") };
            words.extend(list.into_iter().flat_map(|list| list.split([',', '='])));
        }
        let pairs = words
            .windows(2)
            .filter(|pair| matches!(pair[0], "--wrap" | "-wrap" | "--defsym" | "-defsym"));
        let names = pairs.map(|pair| pair[1].trim()).filter(|name| can_have_inner_entry(name));
        self.redirected = names.map(str::to_owned).collect();
    }

    fn plan(&self, plan: &mut Plan, additions: &mut Additions) -> Result<()> {
        let Some(context) = choose(plan)? else { return Ok(()) };
        super::windows::check_is_in_no_bank(plan, &context.register.name)?;
        additions.for_clang.push("-D__ML_CONTEXT".to_owned());
        if plan.platform.isa().is_none() {
            // Lazy binding overwrites the temporary registers at the first call.
            additions.for_linker.push("-znow".to_owned());
        } else {
            // From the bytes alone, nothing shows that a call reads them.
            additions.reserved |= 1 << context.register.number | 1 << context.token.number;
        }
        // A call to the inner entry would pass by the function that the link puts in.
        for name in &self.redirected {
            let stub = format!("{name}.redirected");
            let text = format!(".weak {name}\n{}", context.stub(plan.platform, &stub, name));
            additions.sources.push((format!("{stub}.s"), text));
            // Machine-level hooks first make a link without these objects, only to see its layout.
            let target = format!("DEFINED({stub}) ? {stub} : 0");
            additions.for_linker.push(format!("--defsym={name}{INNER_SUFFIX}={target}"));
        }
        plan.context = Some(context);
        Ok(())
    }
}

fn choose(plan: &Plan) -> Result<Option<Context>> {
    let mut definers =
        plan.policies.iter().filter_map(|policy| Some((policy, policy.entry(NEXT)?)));
    let mut declarations = plan.declarations("context-register").map(|(_, each)| each);
    let Some((first, next)) = definers.next() else {
        let Some(declaration) = declarations.next() else { return Ok(None) };
        bail!("{}: a context register is named, but no policy defines {NEXT}", declaration.place);
    };
    if let Some((second, _)) = definers.next() {
        bail!(
            "the policies {} and {} cannot be combined: a program has one context",
            first.name,
            second.name
        );
    }
    let mut chosen: Option<(&str, Context)> = None;
    for declaration in declarations {
        let place = declaration.place.as_str();
        let name = declaration.text(0);
        let name = name.with_context(|| format!("{place}: a register's name must be a string"))?;
        let context = Context::new(plan.platform, Some(name), next.clone())
            .map_err(|refusal| anyhow!("{place}: {refusal}"))?;
        if let Some((earlier, other)) = chosen.filter(|(_, it)| it.register != context.register) {
            bail!(
                "{place}: the context register cannot be {}, since {earlier} makes it {}",
                context.register.name,
                other.register.name
            );
        }
        chosen = Some((place, context));
    }
    match chosen {
        Some((_, context)) => Ok(Some(context)),
        None => Context::new(plan.platform, None, next).map(Some).map_err(anyhow::Error::msg),
    }
}
