import { z } from 'zod';
import { envelope, opaqueConfig, selectors, withoutStatus } from './envelope.js';
import { labelKey } from './names.js';

export const deviceClass = z
  .strictObject({
    ...envelope,
    kind: z.literal('DeviceClass'),
    spec: z
      .strictObject({
        selectors: selectors.optional(),
        config: z
          .array(z.strictObject({ opaque: opaqueConfig }))
          .max(32)
          .optional(),
        extendedResourceName: labelKey.optional(),
      })
      .optional(),
  })
  .overwrite(withoutStatus);
export type DeviceClass = z.infer<typeof deviceClass>;
