// A plugin for the unit tests. Vitest makes each export a getter, and each `export *` a getter of that getter, which
// slows the planner's tests by a third. Our modules form no cycle and export no `let`, so once one has run,
// its exports can be plain values.
const SETTLE = `
for (const [name, value] of Object.entries(__vite_ssr_exports__))
  Object.defineProperty(__vite_ssr_exports__, name, { value, writable: true });
// V8 gives a prototype its fast layout back.
void Object.create(Object.create(__vite_ssr_exports__)).settled;
`;

export const settleExports = {
  name: 'settle-exports',
  transform: {
    order: 'post',
    filter: { id: { include: /\.ts$/, exclude: /\.test\.ts$/ }, code: { exclude: 'export let ' } },
    handler: (code) => ({ code: code + SETTLE, map: null }),
  },
};
