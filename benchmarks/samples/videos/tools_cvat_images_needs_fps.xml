<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version><meta><task><id>1</id><name>first try</name><size>700</size><subset>default</subset><frame_filter>step=1</frame_filter><source>my clip.mp4</source></task></meta><image id="3"><tag label="run"/></image>
<image id="4"><tag label="run"/></image>
<image id="5"><tag label="run"/></image>
</annotations>