/** Objects whose keys are the user's names, so that a further key is data and not a field. */
const DICTIONARIES = new Set(['env', 'labels', 'custom', 'attributes', 'capacity']);

/** The message as a later release might send it: with the field `novelty` in each of its objects. */
export function withUnknownFields(message: object): object {
  const json = JSON.stringify(message, (key, value: unknown) => {
    const hasFields = typeof value === 'object' && value !== null && !Array.isArray(value);
    return hasFields && !DICTIONARIES.has(key) ? { ...value, novelty: [1] } : value;
  });
  return JSON.parse(json) as object;
}
