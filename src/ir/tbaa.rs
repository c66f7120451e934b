//! Type-based alias analysis, as the `!tbaa` metadata of clang's front end defines it.

use super::{IrModule, edit::operands};

/// The types that an access goes through, outermost first, each with its offset in that type.
#[derive(Clone, Debug)]
pub struct AccessType(Vec<(String, u64)>);

impl IrModule<'_> {
    /// `None` for an access that may alias any other.
    pub fn access_type(&self, instruction: &str) -> Option<AccessType> {
        let fields = |node: &str| -> Option<Vec<String>> {
            let inside = node.trim_end().strip_prefix("!{")?.strip_suffix('}')?;
            Some(operands(inside).into_iter().map(str::to_owned).collect())
        };
        let number = |field: &String| field.strip_prefix("i64 ")?.parse::<u64>().ok();
        let tag = fields(self.node(instruction, "!tbaa !")?)?;
        let (mut node, mut offset) = (tag.first()?.clone(), number(tag.get(2)?)?);
        let mut path = Vec::new();
        // A type lists its members with their offsets. A scalar's one member is its parent.
        loop {
            let ty = fields(self.node(&node, "!")?)?;
            let (name, members) = ty.split_first()?;
            path.push((name.trim_matches(['!', '"']).to_owned(), offset));
            let mut members = members.as_chunks().0.iter();
            let Some([member, start]) = members.rfind(|[_, start]| number(start) <= Some(offset))
            else {
                return Some(AccessType(path));
            };
            (node, offset) = (member.clone(), offset - number(start)?);
        }
    }
}

impl AccessType {
    /// Whether the optimiser must allow for the two being accesses to the same bytes.
    pub fn may_alias(&self, other: &Self) -> bool {
        self.0.contains(&other.0[0]) || other.0.contains(&self.0[0])
    }

    /// The outermost type, in the front end's words.
    pub fn name(&self) -> String {
        let name = &self.0[0].0;
        let demangled = crate::names::function(name);
        demangled.trim_prefix("typeinfo name for ").to_owned()
    }
}

#[test]
fn a_member_aliases_its_own_type_and_char_and_nothing_else() {
    let module = IrModule::new(
        "!0 = !{!\"root\"}\n!1 = !{!\"char\", !0, i64 0}\n!2 = !{!\"int\", !1, i64 0}\n\
         !3 = !{!\"float\", !1, i64 0}\n!4 = !{!\"Pair\", !2, i64 0, !2, i64 4}\n\
         !5 = !{!4, !2, i64 4}\n!6 = !{!4, !2, i64 0}\n!7 = !{!2, !2, i64 0}\n\
         !8 = !{!3, !3, i64 0}\n!9 = !{!1, !1, i64 0}\n",
    );
    let access = |tag| module.access_type(&format!("load, !tbaa !{tag}")).unwrap();
    let aliases = [5, 6, 7, 8, 9].map(|tag| access(5).may_alias(&access(tag)));
    assert_eq!(aliases, [true, false, true, false, true]);
}
