/// An array with an entry for each `u32`, of which only the parts in use take memory.
#[derive(Default)]
pub struct Table<T> {
    pages: Vec<Option<Box<[T; PAGE]>>>,
}

const PAGE: usize = 4096;

impl<T: Copy + Default> Table<T> {
    #[inline]
    pub fn get(&self, index: u32) -> T {
        match self.pages.get(index as usize / PAGE) {
            Some(Some(page)) => page[index as usize % PAGE],
            _ => T::default(),
        }
    }

    #[inline]
    pub fn at(&mut self, index: u32) -> &mut T {
        let page = index as usize / PAGE;
        if page >= self.pages.len() {
            self.pages.resize(page + 1, None);
        }
        &mut self.pages[page].get_or_insert_with(Self::new_page)[index as usize % PAGE]
    }

    #[cold]
    fn new_page() -> Box<[T; PAGE]> {
        Box::new([T::default(); PAGE])
    }

    /// In order, and with all entries that are not the default among them.
    pub fn entries(&self) -> impl Iterator<Item = (u32, T)> {
        let pages = self.pages.iter().enumerate();
        let pages = pages.filter_map(|(number, page)| Some((number * PAGE, page.as_ref()?)));
        pages.flat_map(|(first, page)| (first as u32..).zip(page.iter().copied()))
    }
}
