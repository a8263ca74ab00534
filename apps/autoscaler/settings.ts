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
    .describe("The `--user` of the local provider's workers. Required if the autoscaler runs as root."),
  BERTH_LAUNCHES_IN_FLIGHT: wholeNumber(1, 1000)
    .optional()
    .describe('How many launches of one node type may be waiting for their provider at once. Default: 32.'),
});
export type Settings = z.output<typeof autoscalerSettings>;
