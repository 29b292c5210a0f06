from core.screen.masking import mask as mask
