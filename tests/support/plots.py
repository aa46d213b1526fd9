"""Whether a page's plots can be read, by the boxes that the browser gives their text."""

_FAULTS = """() => [...document.querySelectorAll(".plot, .scores")].flatMap((plot) => {
    const frame = plot.getBoundingClientRect(), faults = [], lines = [];
    const walker = document.createTreeWalker(plot, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode()); ) {
        const holder = node.parentElement, text = node.data.trim(), range = new Range();
        if (!text || !holder.checkVisibility() || holder.closest("title")) continue;
        range.selectNodeContents(node);
        const drawn = holder instanceof SVGElement;
        const boxes = drawn ? [holder.getBoundingClientRect()] : [...range.getClientRects()];
        for (const box of boxes.filter((each) => each.width)) {
            const right = Math.min(frame.right, document.documentElement.clientWidth);
            if (box.left < frame.left - 1 || box.right > right + 1) faults.push(`cut: ${text}`);
            if (box.height < 10) faults.push(`tiny: ${text}`);
            lines.push({ node, text, box, drawn });
        }
    }
    for (const [at, a] of lines.entries()) {
        for (const b of lines.slice(0, at)) {
            const shared = (from, to) =>
                Math.min(a.box[to], b.box[to]) - Math.max(a.box[from], b.box[from]);
            // Ticks need a space between them. A line's box is taller than its letters.
            const near = shared("left", "right") > (a.drawn && b.drawn ? -4 : 1);
            if (a.node !== b.node && near && shared("top", "bottom") > 3)
                faults.push(`${a.text} runs into ${b.text}`);
        }
    }
    return faults;
})"""


def illegible(page):
    """Each text that is cut off, tiny, or runs into another."""
    assert page.locator(".plot, .scores").count()
    return page.evaluate(_FAULTS)


def shown(labels):
    """The texts of those labels that a plot shows at its present width."""
    return labels.filter(visible=True).all_text_contents()
