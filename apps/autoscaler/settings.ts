import { z } from 'zod';
import { databaseSettings, serviceSettings, wholeNumber } from '#service';

export const joinUrl = z
  .string()
  .refine(
    (list) => list.split(',').every((url) => /^wss?:\/\/[^/]/.test(url.trim()) && URL.canParse(url)),
    'must be like wss://host:port, separated by commas',
  );

export const autoscalerSettings = serviceSettings.extend({
  ...databaseSettings.shape,
  BERTH_PROVIDERS: z.string().optional().describe("A YAML or JSON file that names each provider's programs."),
  BERTH_JOIN_URL: joinUrl
    .optional()
    .describe('Where new workers reach the gateway. Required with any provider.'),
  BERTH_LOCAL_DIR: z
    .string()
    .optional()
    .describe('Turns on the provider `local`, whose workers keep their files here.'),
  BERTH_LOCAL_USER: z
    .string()
    .optional()
    .describe('Who the tasks of those workers run as. Required as root.'),
  BERTH_LAUNCHES_IN_FLIGHT: wholeNumber(1, 1000)
    .optional()
    .describe('Launches of one node type that may await their provider. Default: 32.'),
});
export type Settings = z.output<typeof autoscalerSettings>;
