import { own, type Labels, type SelectorTerm } from '#contracts';

export function matchesSelector(
  labels: Readonly<Labels>,
  selector: readonly SelectorTerm[] | undefined,
): boolean {
  return (
    !selector ||
    selector.every(({ key, operator, values }) => {
      const value = own(labels, key);
      return (value !== undefined && values.includes(value)) === (operator === 'in');
    })
  );
}
