//! Cost against protection, as SVG.

use super::text::estimate;
use html_escape::encode_text;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 20.0;
/// The scale is logarithmic down to here, and zero has a line of its own below.
const BOTTOM: f64 = 270.0;
const ZERO: f64 = 300.0;

pub struct Point {
    /// The build's number in the page's tables.
    pub number: usize,
    pub name: String,
    /// Instructions, as a ratio.
    pub cost: f64,
    pub failures: u64,
    /// With 95% confidence, if it is an estimate.
    pub bounds: Option<[u64; 2]>,
}

pub fn chart(points: &[Point]) -> String {
    let values = points.iter().flat_map(|it| it.bounds.into_iter().flatten().chain([it.failures]));
    let decades: Vec<u32> = values.filter_map(u64::checked_ilog10).collect();
    let lowest = decades.iter().copied().min().unwrap_or(0);
    let highest = decades.iter().copied().max().unwrap_or(0) + 1;
    let height = |decade: f64| {
        BOTTOM - (BOTTOM - TOP) * (decade - f64::from(lowest)) / f64::from(highest - lowest)
    };
    let y = |failures: u64| if failures == 0 { ZERO } else { height((failures as f64).log10()) };
    let dearest = points.iter().map(|point| point.cost).fold(1.0, f64::max);
    let step = (dearest / 8.0).ceil();
    let x = |cost: f64| LEFT + (RIGHT - LEFT) * cost / ((dearest / step).floor() + 1.0) / step;

    let mut svg = format!(
        r#"<svg viewBox="0 0 {WIDTH} 350" role="img" aria-label="Failures against instructions">
<text x="{}" y="344" text-anchor="middle">instructions, as a multiple of build 1's</text>
<text transform="translate(14 160) rotate(-90)" text-anchor="middle">failures</text>"#,
        (LEFT + RIGHT) / 2.0
    );
    let lines = (lowest..=highest).map(|it| (height(it.into()), format!("1e{it}")));
    for (y, label) in lines.chain([(ZERO, "0".to_owned())]) {
        svg += &format!(
            r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/><text x="{}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#,
            LEFT - 8.0
        );
    }
    for cost in (0..=(dearest / step) as u32 + 1).map(|index| f64::from(index) * step) {
        svg += &format!(r#"<text x="{:.1}" y="324" text-anchor="middle">{cost}×</text>"#, x(cost));
    }
    for Point { number, name, cost, failures, bounds } in points {
        let (x, title) = (x(*cost), estimate(bounds.is_some(), *failures));
        if let Some([low, high]) = bounds.map(|bounds| bounds.map(y)) {
            svg += &format!(r#"<path class="range" d="M{x:.1} {low:.1}V{high:.1}m-4 0h8"/>"#);
        }
        svg += &format!(
            r#"<g transform="translate({x:.1} {:.1})"><title>{}: {title} failures at {cost:.2}×</title><circle r="9"/><text class="number" dy="4">{number}</text></g>"#,
            y(*failures),
            encode_text(name)
        );
    }
    svg + "</svg>\n"
}
