import { BerthError, type ResourceSlice, resourceSlice } from '#contracts';

const SELECTIONS = ['nodeName', 'nodeSelector', 'allNodes', 'perDeviceNodeSelection'];

/** A slice that names no node is this one's, so that one file serves every machine of a kind. */
async function sliceOf(value: Record<string, unknown>, node: string): Promise<ResourceSlice> {
  const { parseObject } = await import('#manifests');
  const { spec } = value;
  const unplaced = typeof spec === 'object' && spec !== null && !SELECTIONS.some((field) => field in spec);
  const slice = parseObject(
    resourceSlice,
    unplaced ? { ...value, spec: { ...spec, nodeName: node } } : value,
  );
  if (slice.spec.nodeName === node) return slice;
  throw new BerthError(
    'invalid',
    `spec.nodeName: must be ${node} or left out; devices that are not this node's go through "berth apply"`,
  );
}

export async function readSlices(paths: string[], node: string): Promise<ResourceSlice[]> {
  const slices: ResourceSlice[] = [];
  for (const path of paths) {
    const { readObjects, readText } = await import('#manifests');
    const objects = readObjects(path, await readText(path, path));
    if (objects.length === 0) throw new BerthError('invalid', `${path}: holds no ResourceSlice`);
    for (const { value, origin } of objects) {
      try {
        slices.push(await sliceOf(value, node));
      } catch (error) {
        throw new BerthError(
          'invalid',
          (error as Error).message.replace(/^/gm, () => `${origin}: `),
        );
      }
    }
  }
  return slices;
}
