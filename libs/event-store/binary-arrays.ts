// Arrays in Postgres's binary format. The driver's text form escapes every quote of every event, and the
// server then undoes that.

const HEADER_BYTES = 20;
const NULL_LENGTH = -1;
const TYPE_IDS = { bigint: 20, text: 25 };

function opened(type: keyof typeof TYPE_IDS, count: number, valueBytes: number): Buffer {
  const buffer = Buffer.allocUnsafe(HEADER_BYTES + 4 * count + valueBytes);
  // One dimension, a flag for nulls that the server does not need, the type of the elements, their count, and the first index.
  [1, 0, TYPE_IDS[type], count, 1].forEach((field, at) => buffer.writeInt32BE(field, 4 * at));
  return buffer;
}

/** A field that is absent is null. */
export function textArray<Field extends string>(
  rows: readonly Partial<Record<NoInfer<Field>, string>>[],
  field: Field,
): Buffer {
  const buffer = opened(
    'text',
    rows.length,
    rows.reduce((sum, row) => sum + Buffer.byteLength(row[field] ?? ''), 0),
  );
  let offset = HEADER_BYTES;
  for (const row of rows) {
    const value = row[field];
    const length = value === undefined ? NULL_LENGTH : buffer.write(value, offset + 4);
    offset = buffer.writeInt32BE(length, offset) + Math.max(length, 0);
  }
  return buffer;
}

export function bigintArray<Field extends string>(
  rows: readonly Record<NoInfer<Field>, number>[],
  field: Field,
): Buffer {
  const buffer = opened('bigint', rows.length, 8 * rows.length);
  let offset = HEADER_BYTES;
  for (const row of rows) offset = buffer.writeBigInt64BE(BigInt(row[field]), buffer.writeInt32BE(8, offset));
  return buffer;
}
