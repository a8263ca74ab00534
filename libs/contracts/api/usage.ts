import { z } from 'zod';
import { cursor } from '../ledger.js';
import { summedRow, usageQuery } from '../metering/index.js';
import { count } from '../names.js';

const usageCursor = cursor.extend({
  /** Present while the rows of one part of the ledger take several pages. */
  split: z.strictObject({ page: count, pages: z.int().min(1), isLast: z.boolean() }).optional(),
});
export type UsageCursor = z.infer<typeof usageCursor>;

export const usageSumsInput = z.strictObject({ query: usageQuery, after: usageCursor.optional() });

export const usageSumsPage = z.strictObject({
  rows: z.array(summedRow),
  next: usageCursor.optional(),
  head: cursor,
});
