"""The compiled chart walk and its decoders. These files call one another, and are cached together."""
